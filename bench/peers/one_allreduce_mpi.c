/* The shortest job that uses MPI. one_allreduce.c is its twin. */

#include <mpi.h>
#include <stddef.h>

int main(void) {
  float value = 1;
  int size = 0;
  MPI_Init(NULL, NULL);
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Finalize();
  return value != (float)size;
}
