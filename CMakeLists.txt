cmake_minimum_required(VERSION 3.21)

if(CMAKE_HOST_WIN32)
  if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
    include(cmake/find-windows-compiler.cmake)
  endif()
  if("${CMAKE_CXX_COMPILER} $ENV{CXX}" MATCHES "clang-cl")
    # A manifest needs mt.exe, which is on PATH only in a developer prompt.
    set(CMAKE_EXE_LINKER_FLAGS_INIT /MANIFEST:NO)
    set(CMAKE_MODULE_LINKER_FLAGS_INIT /MANIFEST:NO)
  endif()
endif()

project(tokkit LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "MSVC cannot compile the kernel. Set CXX to clang-cl or to MinGW's g++.")
endif()

option(TOKKIT_WERROR "Treat warnings as errors" OFF)
set(TOKKIT_SANITIZE "" CACHE STRING "The value of -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS)
endif()
if(MINGW)
  # Older Pythons define MS_WIN64 only for MSVC. Python does not look for MinGW's DLLs on PATH.
  add_compile_definitions(MS_WIN64=)
  add_link_options(-static)
  # GCC cannot align the stack for AVX on Windows (GCC bug 54412), so an aligned move would crash.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wa,-muse-unaligned-vector-move>)
endif()

nanobind_add_module(
  _tokkit_kernel FREE_THREADED NOMINSIZE NB_SUPPRESS_WARNINGS tokkit/engine/kernel/bindings.cpp
)
target_link_libraries(_tokkit_kernel PRIVATE Threads::Threads)
# To clang-cl, -Wall means every warning that it has.
target_compile_options(
  _tokkit_kernel PRIVATE $<IF:$<BOOL:${MSVC}>,-W4,-Wall> -Wextra $<$<BOOL:${TOKKIT_WERROR}>:-Werror>
)

if(TOKKIT_SANITIZE)
  target_compile_definitions(_tokkit_kernel PRIVATE _GLIBCXX_ASSERTIONS)
  target_compile_options(_tokkit_kernel PRIVATE -fsanitize=${TOKKIT_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(_tokkit_kernel PRIVATE -fsanitize=${TOKKIT_SANITIZE})
endif()

# Top-level, because in a source checkout the tokkit/ folder would hide a module installed into it.
install(TARGETS _tokkit_kernel LIBRARY DESTINATION .)
