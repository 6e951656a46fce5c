/* The floor under a launcher: starts N copies of `true`, and waits for them.
 *
 *     bare_spawn N
 */
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>

int main(int argc, char** argv, char** environment) {
  if (argc != 2) return 2;
  char* command[] = {"/bin/true", NULL};
  for (long left = strtol(argv[1], NULL, 10); left > 0; --left) {
    if (posix_spawn(NULL, command[0], NULL, NULL, command, environment) != 0) return 1;
  }
  while (wait(NULL) > 0) {
  }
  return 0;
}
