# `cmake --install` and CPack's .deb. tfcc carries its runtime and its library inside, and nothing
# that is installed names the prefix, so the tree may be moved.
set(sources ${PROJECT_SOURCE_DIR}/scripts/install)

# An RPATH, unlike a RUNPATH, also serves the libraries that LLVM needs.
set_target_properties(tfcc PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set_property(TARGET tfcc APPEND PROPERTY LINK_OPTIONS LINKER:--disable-new-dtags)
install(TARGETS tfcc DESTINATION bin)

configure_file(${sources}/tfcc.1.in install/tfcc.1 @ONLY)
install(FILES ${CMAKE_BINARY_DIR}/install/tfcc.1 DESTINATION share/man/man1)
install(FILES ${sources}/completion.bash DESTINATION share/bash-completion/completions RENAME tfcc)
install(FILES ${sources}/module.lua DESTINATION share/modulefiles/tfcc
        RENAME ${PROJECT_VERSION}.lua)
install(FILES ${sources}/tfcc.def DESTINATION share/tfcc)
install(DIRECTORY models DESTINATION share/tfcc)
file(CREATE_LINK ../../tfcc/models ${CMAKE_BINARY_DIR}/install/models SYMBOLIC) # the manual links there
install(FILES ${CMAKE_BINARY_DIR}/install/models DESTINATION share/doc/tfcc)
install(DIRECTORY docs DESTINATION share/doc/tfcc)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/tfcc)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "compiles neural networks into standalone programs")
set(CPACK_PACKAGE_CONTACT "The tfcc project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "tfcc turns a model file into one executable that trains, evaluates and predicts\nin a batch job, on the CPU or on an NVIDIA GPU.")
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Opened only by the commands that need them, so no scan of the executable finds them.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS
    "ca-certificates, libcurl4, libssl3, libhdf5-103-1 | libhdf5-103-1t64 | libhdf5-310, \
libnetcdf19 | libnetcdf19t64 | libnetcdf22, libjpeg62-turbo | libjpeg-turbo8, \
libpng16-16 | libpng16-16t64, libtiff6 | libtiff5")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "dataset-fashion-mnist, gcc | c-compiler, mpi-default-dev")
include(CPack)
