/* The shortest job that uses the runtime. one_allreduce_mpi.c is its twin. */

#include <ringrun/ringrun.h>

int main(void) {
  ringrun_comm* world = NULL;
  float value = 1;
  if (ringrun_init(&world) != RINGRUN_OK) return 1;
  if (ringrun_allreduce(world, &value, &value, 1, RINGRUN_FLOAT32, RINGRUN_SUM) != RINGRUN_OK) {
    return 1;
  }
  const int wrong = value != (float)ringrun_size(world);
  return ringrun_finalize(world) != RINGRUN_OK || wrong;
}
