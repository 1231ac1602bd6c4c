# tfcc_on_demand(TARGET NAME HEADER LIBRARY...): finds a library that is opened only when it is used
# (see runtime/support/on_demand.h), and sets NAME_ON_DEMAND to its folder and soname. A release,
# which runs on other machines, has set NAME_SONAME, and gets only that.
function(tfcc_on_demand target name header)
  find_path(${name}_INCLUDE ${header} PATH_SUFFIXES hdf5/serial REQUIRED)
  target_include_directories(${target} SYSTEM PUBLIC ${${name}_INCLUDE})
  target_link_libraries(${target} PUBLIC ${CMAKE_DL_LIBS})
  if(${name}_SONAME)
    set(${name}_ON_DEMAND ${${name}_SONAME} CACHE INTERNAL "")
    return()
  endif()
  find_library(${name}_LIBRARY NAMES ${ARGN} REQUIRED)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${${name}_LIBRARY} OUTPUT_VARIABLE dynamic_section)
  if(NOT dynamic_section MATCHES "SONAME +([^ \n]+)")
    message(FATAL_ERROR "${${name}_LIBRARY} is not a shared library")
  endif()
  get_filename_component(folder ${${name}_LIBRARY} DIRECTORY)
  set(${name}_ON_DEMAND ${folder}/${CMAKE_MATCH_1} CACHE INTERNAL "")
endfunction()
