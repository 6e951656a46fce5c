# The man page and the shell completions: templates, filled in from the table of flags by a
# program that runs only during the build.

add_executable(fill_template main.cpp completions.cpp man_page.cpp)
target_link_libraries(fill_template PRIVATE ringrun_launcher_input)
target_compile_definitions(fill_template PRIVATE RINGRUN_VERSION="${PROJECT_VERSION}")
set_target_properties(fill_template PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
ringrun_link_self_contained(fill_template)
add_custom_target(manual ALL)

# Makes `name` from `template`, and installs it in `destination`.
function(ringrun_add_filled template name destination)
  set(template ${CMAKE_CURRENT_SOURCE_DIR}/${template})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(OUTPUT ${output} COMMAND fill_template ${template} ${output}
    DEPENDS fill_template ${template})
  target_sources(manual PRIVATE ${output})
  if(SKBUILD)
    install(FILES ${output} DESTINATION ${SKBUILD_DATA_DIR}/${destination} COMPONENT python)
  else()
    install(FILES ${output} DESTINATION ${destination})
  endif()
endfunction()

ringrun_add_filled(ringrun.1.in ringrun.1 ${CMAKE_INSTALL_MANDIR}/man1)
ringrun_add_filled(ringrun.bash.in ringrun ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
ringrun_add_filled(ringrun.zsh.in _ringrun ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
