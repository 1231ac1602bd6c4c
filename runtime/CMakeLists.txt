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
target_link_libraries(tfcc_formats PUBLIC tfcc_support ${CMAKE_DL_LIBS})

# Programs open these when a file needs them. A cross build is told their names and their headers.
include(${PROJECT_SOURCE_DIR}/scripts/cmake/on_demand.cmake)
if(NOT RUNTIME_ONLY)
  tfcc_on_demand(tfcc_formats HDF5 hdf5.h hdf5_serial hdf5)
  tfcc_on_demand(tfcc_formats NETCDF netcdf.h netcdf)
  tfcc_on_demand(tfcc_formats JPEG jpeglib.h jpeg)
  tfcc_on_demand(tfcc_formats PNG png.h png16 png)
  tfcc_on_demand(tfcc_formats TIFF tiffio.h tiff)
endif()
foreach(name HDF5 NETCDF JPEG PNG TIFF)
  set_property(SOURCE formats/libraries.c APPEND PROPERTY COMPILE_DEFINITIONS
               ${name}_PATH="${${name}_ON_DEMAND}")
endforeach()

# The site's mpicc compiles mpi.c, when a model is linked.
tfcc_library(tfcc_runtime . EXCEPT "^(support/|formats/|ranks/mpi\\.c)")
target_link_libraries(tfcc_runtime PUBLIC tfcc_formats ${CMAKE_DL_LIBS})
target_link_options(tfcc_runtime INTERFACE LINKER:-u,CIFAR_LAYOUT) # tests get every reader

# Every program carries all readers and commands. Those that no value passes through are built small.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT TFCC_SANITIZE)
  file(GLOB_RECURSE cold RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cluster/*.c commands/*.c data/*.c
       device/gpu/*.c engine/*.c formats/*.c report/*.c run/*.c study/*.c training/*.c ranks/launcher.c
       support/cgroup.c support/console.c support/cores.c support/flags.c support/json.c
       support/nearest.c support/library_search.c device/cpu/processor.c device/cpu/topology.c)
  set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS -fno-asynchronous-unwind-tables)
  list(FILTER cold EXCLUDE REGEX
       "/(array|body|cells|conventions|digest|number|pass|resize|rows|sink|stored)\\.c$")
  set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS -Os)
endif()
