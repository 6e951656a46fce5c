// MPI's collectives in ringrun-bench's timing loop. libraries.py builds it with each MPI's
// compiler, and peer.hpp describes the arguments.
#include <mpi.h>

#include <cstdio>

#include "bench/peers/peer.hpp"

namespace ringrun::bench {
namespace {

class MpiBackend : public Backend {
 public:
  MpiBackend() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }
  ~MpiBackend() override { MPI_Finalize(); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void take_maximum(std::span<double> figures) override {
    MPI_Allreduce(MPI_IN_PLACE, figures.data(), static_cast<int>(figures.size()), MPI_DOUBLE,
                  MPI_MAX, MPI_COMM_WORLD);
  }

  void run(const Call& call) override {
    const void* in = call.in_place ? MPI_IN_PLACE : call.in.data();
    void* out = call.out.data();
    const auto count = static_cast<int>(call.count);
    const auto part = static_cast<int>(call.counts[0]);
    MPI_Datatype type = MPI_FLOAT;
    if (call.dtype == RINGRUN_FLOAT64) type = MPI_DOUBLE;
    if (call.dtype == RINGRUN_INT32) type = MPI_INT32_T;
    if (call.collective == Collective::kAllreduce) {
      MPI_Allreduce(in, out, count, type, MPI_SUM, MPI_COMM_WORLD);
    } else if (call.collective == Collective::kBroadcast) {
      MPI_Bcast(out, count, type, 0, MPI_COMM_WORLD);
    } else if (call.collective == Collective::kAllgather) {
      MPI_Allgather(in, part, type, out, part, type, MPI_COMM_WORLD);
    } else if (call.collective == Collective::kReducescatter) {
      MPI_Reduce_scatter_block(in, out, part, type, MPI_SUM, MPI_COMM_WORLD);
    } else {
      MPI_Alltoall(in, part, type, out, part, type, MPI_COMM_WORLD);
    }
  }

 private:
  int rank_ = 0;
  int size_ = 0;
};

}  // namespace
}  // namespace ringrun::bench

int main(int argc, char** argv) {
  if (argc < 5) return 2;
  ringrun::bench::MpiBackend backend;
  const std::string json = ringrun::bench::measure_peer(backend, {argv + 1, argv + argc});
  if (backend.rank() == 0) std::puts(json.c_str());
}
