# Archives, because they go into generated programs, which need only the C library to start.
find_library(DEFLATE_ARCHIVE NAMES libdeflate.a deflate REQUIRED)
find_library(JANSSON_ARCHIVE NAMES libjansson.a jansson REQUIRED)
find_path(DEFLATE_INCLUDE libdeflate.h REQUIRED)
find_path(JANSSON_INCLUDE jansson.h REQUIRED)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED) # used as a header alone

# support and formats are leaves, which the compiler links too.
tfcc_library(tfcc_support support)
target_include_directories(tfcc_support SYSTEM PUBLIC ${DEFLATE_INCLUDE} ${JANSSON_INCLUDE}
                           ${XXHASH_INCLUDE})
target_link_libraries(tfcc_support PUBLIC ${DEFLATE_ARCHIVE} ${JANSSON_ARCHIVE} Threads::Threads m)

tfcc_library(tfcc_formats formats)
target_link_libraries(tfcc_formats PUBLIC tfcc_support)

# The site's mpicc compiles mpi.c, when a model is linked.
tfcc_library(tfcc_runtime . EXCEPT "^(support/|formats/|ranks/mpi\\.c)")
target_link_libraries(tfcc_runtime PUBLIC tfcc_formats ${CMAKE_DL_LIBS})
target_link_options(tfcc_runtime INTERFACE LINKER:-u,CIFAR_LAYOUT) # tests get every reader
