# Builds for ARCH with what toolchain.sh has put into TOOLCHAIN, and with nothing of this machine.
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TOOLCHAIN ARCH)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${ARCH})
set(CMAKE_C_COMPILER ${TOOLCHAIN}/${ARCH}/gcc/bin/${ARCH}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${TOOLCHAIN}/${ARCH}/gcc/bin/${ARCH}-conda-linux-gnu-g++)
set(CMAKE_C_FLAGS_INIT "-include ${CMAKE_CURRENT_LIST_DIR}/old_glibc.h")
# At a fixed address LLVM's tables need no relocation, and the old loader, when it is run by its
# name, does not take tfcc for a library and construct its globals twice.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-no-pie -static-libstdc++ -static-libgcc -Wl,--gc-sections")
set(CMAKE_SKIP_RPATH ON)

set(CMAKE_FIND_ROOT_PATH ${TOOLCHAIN}/${ARCH} ${TOOLCHAIN}/libraries)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_LIBRARY_PATH /usr/lib/${ARCH}-linux-gnu)
file(GLOB schema ${TOOLCHAIN}/libraries/lib/python3*/site-packages/onnx/onnx.proto)
set(ONNX_PROTO ${schema} CACHE FILEPATH "")

if(ARCH STREQUAL x86_64)
  set(STATIC_LLVM ${TOOLCHAIN}/libraries)
else()
  set(STATIC_LLVM ${TOOLCHAIN}/${ARCH}/usr/lib/llvm-19)
endif()

set(HDF5_SONAME libhdf5.so.310)
set(NETCDF_SONAME libnetcdf.so.22)
set(JPEG_SONAME libjpeg.so.62)
set(PNG_SONAME libpng16.so.16)
set(TIFF_SONAME libtiff.so.6)
set(CURL_SONAME libcurl.so.4)
set(CRYPTO_SONAME libcrypto.so.3)
