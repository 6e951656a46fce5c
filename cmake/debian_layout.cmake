# Run by CPack on the files that it is about to pack: moves them to where Debian looks.

if(CPACK_GENERATOR STREQUAL DEB)
  set(share ${CPACK_TEMPORARY_DIRECTORY}/usr/share)
  file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
  execute_process(COMMAND gzip -9 --no-name ${share}/man/man1/ringrun.1 COMMAND_ERROR_IS_FATAL ANY)
endif()
