# With TFCC_CROSS, builds the runtime once more, for AArch64, and lists it in `cross_archives`.
if(NOT TFCC_CROSS)
  return()
endif()
find_program(CROSS_CC aarch64-linux-gnu-gcc)
set(libraries ${PROJECT_SOURCE_DIR}/.deps/aarch64/usr)
if(NOT CROSS_CC OR NOT EXISTS ${libraries})
  message(FATAL_ERROR "TFCC_CROSS needs what `scripts/setup.sh cross` installs")
endif()

set(folder ${CMAKE_BINARY_DIR}/aarch64)
set(cross_archives runtime formats support)
list(TRANSFORM cross_archives REPLACE ".+" "${folder}/archives/libtfcc_\\0.a")
set(deflate ${libraries}/lib/aarch64-linux-gnu/libdeflate.a)
set(jansson ${libraries}/lib/aarch64-linux-gnu/libjansson.a)

# The libraries that programs open declare the same on both processors, so this one's headers do.
foreach(name HDF5 NETCDF JPEG PNG TIFF)
  get_filename_component(soname ${${name}_ON_DEMAND} NAME)
  list(APPEND on_demand -D${name}_ON_DEMAND=${soname})
  string(APPEND headers " -idirafter ${${name}_INCLUDE}"
         " -idirafter ${${name}_INCLUDE}/${CMAKE_LIBRARY_ARCHITECTURE}")
endforeach()

include(ExternalProject)
ExternalProject_Add(cross_runtime SOURCE_DIR ${PROJECT_SOURCE_DIR} BINARY_DIR ${folder}
  CMAKE_ARGS -DRUNTIME_ONLY=ON -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
             -DCMAKE_C_COMPILER=${CROSS_CC} -DCMAKE_C_COMPILER_LAUNCHER=${CMAKE_C_COMPILER_LAUNCHER}
             -DTFCC_WERROR=${TFCC_WERROR} -DDEFLATE_ARCHIVE=${deflate} -DJANSSON_ARCHIVE=${jansson}
             -DDEFLATE_INCLUDE=${libraries}/include -DJANSSON_INCLUDE=${libraries}/include
             -DXXHASH_INCLUDE=${libraries}/include ${on_demand} -DCMAKE_C_FLAGS=${headers}
  BUILD_ALWAYS ON BUILD_BYPRODUCTS ${cross_archives} INSTALL_COMMAND ""
  LOG_CONFIGURE ON LOG_BUILD ON LOG_OUTPUT_ON_FAILURE ON)
add_dependencies(tfcc cross_runtime)
list(APPEND cross_archives ${deflate} ${jansson})
