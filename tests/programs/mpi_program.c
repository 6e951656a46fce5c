/* A program that knows only MPI. It prints its place and a sum, or misbehaves in the last rank. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void pass_a_name(int is_last) {
  char port[MPI_MAX_PORT_NAME] = "harbour";
  if (is_last) MPI_Publish_name("service", MPI_INFO_NULL, port);
  MPI_Barrier(MPI_COMM_WORLD);
  port[0] = '\0';
  MPI_Lookup_name("service", MPI_INFO_NULL, port);
  MPI_Barrier(MPI_COMM_WORLD);
  if (is_last) MPI_Unpublish_name("service", MPI_INFO_NULL, port);
  printf("%s ", port);
}

int main(int argc, char** argv) {
  const char* deed = argc > 1 ? argv[1] : "";
  int rank = 0;
  int size = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  const int is_last = rank == size - 1;
  if (is_last && strcmp(deed, "abort") == 0)
    MPI_Abort(MPI_COMM_WORLD, (int)strtol(argv[2], NULL, 10));
  if (is_last && strcmp(deed, "crash") == 0) abort();
  if (is_last && strcmp(deed, "desert") == 0) return 0;
  if (strcmp(deed, "name") == 0) pass_a_name(is_last);

  MPI_Comm node;
  int local_size = 0;
  int sum = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &local_size);
  MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  printf("rank %d/%d beside %d sum %d\n", rank, size, local_size - 1, sum);
  if (strcmp(deed, "no-finalize") != 0) MPI_Finalize();
  return 0;
}
