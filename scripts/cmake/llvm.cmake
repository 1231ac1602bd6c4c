# The targets `llvm` and `lld`, of release 15 or later. llvm-config is asked, because LLVM's own
# CMake package demands the development files of all that LLVM links. A release names a folder with
# its static archives instead, in STATIC_LLVM.
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

add_library(llvm INTERFACE)
find_library(ZLIB_LIBRARY z REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)

if(STATIC_LLVM)
  set(llvm_include ${STATIC_LLVM}/include)
  set(llvm_folder ${STATIC_LLVM}/lib)
  file(GLOB archives ${llvm_folder}/libLLVM*.a ${llvm_folder}/libPolly*.a) # Debian's needs Polly
  set(llvm_library -Wl,--start-group ${archives} -Wl,--end-group)
  # lld starts every back end. Without the ones that tfcc has no use for, it is half the size.
  file(STRINGS ${llvm_include}/llvm/Config/Targets.def back_ends REGEX "^LLVM_TARGET")
  list(TRANSFORM back_ends REPLACE "LLVM_TARGET.(.*)." "\\1")
  list(REMOVE_ITEM back_ends X86 AArch64)
  foreach(back_end ${back_ends})
    foreach(part TargetInfo Target TargetMC AsmPrinter AsmParser)
      string(APPEND idle "void LLVMInitialize${back_end}${part}(void) {}\n")
    endforeach()
  endforeach()
  file(CONFIGURE OUTPUT idle_back_ends.c CONTENT "${idle}")
  add_library(llvm_stubs OBJECT ${CMAKE_CURRENT_BINARY_DIR}/idle_back_ends.c
              ${PROJECT_SOURCE_DIR}/scripts/release/old_glibc.c)
  target_compile_options(llvm_stubs PRIVATE -w)
  list(PREPEND llvm_library $<TARGET_OBJECTS:llvm_stubs>)
else()
  find_program(LLVM_CONFIG llvm-config PATHS ${PROJECT_SOURCE_DIR}/.deps/conda/bin NO_DEFAULT_PATH)
  find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-21 llvm-config-20 llvm-config-18
               llvm-config-17 llvm-config-16 llvm-config-15 llvm-config REQUIRED)
  ask_llvm(llvm_include --includedir)
  ask_llvm(llvm_folder --libdir)
  ask_llvm(llvm_library --link-shared --libfiles)
  # Debian's -dev package holds only a link. With that link's folder in the RPATH, dpkg-shlibdeps
  # asks either package by chance, and half of the time the .deb does not depend on LLVM.
  file(REAL_PATH ${llvm_library} llvm_library)
endif()

file(STRINGS ${llvm_include}/llvm/Config/llvm-config.h llvm_version REGEX LLVM_VERSION_STRING)
string(REGEX MATCH "[0-9][0-9.]*" llvm_version "${llvm_version}")
set(LLVM_VERSION ${llvm_version} PARENT_SCOPE)
if(llvm_version VERSION_LESS 15 OR NOT EXISTS ${llvm_folder}/liblldELF.a)
  message(FATAL_ERROR "${llvm_folder} holds LLVM ${llvm_version}, and tfcc needs 15 or later with "
                      "lld's archives. Run scripts/setup.sh, or name another with -DLLVM_CONFIG=PATH.")
endif()

target_include_directories(llvm SYSTEM INTERFACE ${llvm_include})
target_link_libraries(llvm INTERFACE ${llvm_library} ${ZLIB_LIBRARY} ${ZSTD_LIBRARY})
add_library(lld INTERFACE)
target_link_libraries(lld INTERFACE ${llvm_folder}/liblldELF.a ${llvm_folder}/liblldCommon.a llvm)
