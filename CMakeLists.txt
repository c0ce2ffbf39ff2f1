cmake_minimum_required(VERSION 3.21)
project(tokkit LANGUAGES CXX)

option(TOKKIT_WERROR "Treat warnings as errors" OFF)
set(TOKKIT_SANITIZE "" CACHE STRING "The value of -fsanitize=, such as address,undefined")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

nanobind_add_module(_tokkit_kernel NOMINSIZE NB_SUPPRESS_WARNINGS tokkit/engine/kernel/bindings.cpp)
target_link_libraries(_tokkit_kernel PRIVATE Threads::Threads)
target_compile_options(_tokkit_kernel PRIVATE -Wall -Wextra $<$<BOOL:${TOKKIT_WERROR}>:-Werror>)

if(TOKKIT_SANITIZE)
  target_compile_definitions(_tokkit_kernel PRIVATE _GLIBCXX_ASSERTIONS)
  target_compile_options(_tokkit_kernel PRIVATE -fsanitize=${TOKKIT_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(_tokkit_kernel PRIVATE -fsanitize=${TOKKIT_SANITIZE})
endif()

# Top-level, because in a source checkout the tokkit/ folder would hide a module installed into it.
install(TARGETS _tokkit_kernel LIBRARY DESTINATION .)
