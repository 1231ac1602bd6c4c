# Embeds in tfcc what a C compiler would add to a link: the start files, and the C library that the
# runtime was compiled for. Programs then run wherever that release or a later one is installed.
set(loader_of_x86_64 /lib64/ld-linux-x86-64.so.2)
set(loader_of_aarch64 /lib/ld-linux-aarch64.so.1)
set(LOADER ${loader_of_${CMAKE_SYSTEM_PROCESSOR}})
get_filename_component(loader_name ${LOADER} NAME)

# compiler_files(VARIABLE NAME...): their paths. libpthread_nonshared.a went with glibc 2.28.
function(compiler_files variable)
  foreach(name ${ARGN})
    execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=${name} OUTPUT_VARIABLE path
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(IS_ABSOLUTE "${path}")
      list(APPEND paths ${path})
    elseif(NOT name STREQUAL libpthread_nonshared.a)
      message(FATAL_ERROR "${CMAKE_C_COMPILER} does not find glibc's or GCC's ${name}")
    endif()
  endforeach()
  set(${variable} ${paths} PARENT_SCOPE)
endfunction()

# libgcc goes with the runtime, since a site's older compiler may lack what the runtime calls.
compiler_files(libgcc libgcc.a)
# In the order in which they link.
compiler_files(start_files Scrt1.o crti.o crtbeginS.o)
compiler_files(end_files libm.so.6 libdl.so.2 libpthread.so.0 libpthread_nonshared.a libc.so.6
               libc_nonshared.a ${loader_name} crtendS.o crtn.o)
tfcc_embed(tfcc start_files ${start_files})
tfcc_embed(tfcc end_files ${end_files})
