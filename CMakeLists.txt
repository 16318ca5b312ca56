cmake_minimum_required(VERSION 3.20...3.31)
project(deltaprop LANGUAGES CXX)

option(DELTAPROP_WERROR "Treat compiler warnings as errors" OFF)
option(DELTAPROP_WIDE "Add a portable build that imitates AVX-512, its bfloat16 and AMX, for tests" OFF)
set(DELTAPROP_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

if(FOREIGN_PYTHON)
  include(tools/foreign_python.cmake)
else()
  find_package(Python 3.11 REQUIRED
    COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
endif()
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(flags -O2 -ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-psabi)
if(DELTAPROP_WERROR)
  list(APPEND flags -Werror)
endif()
if(DELTAPROP_SANITIZE)
  list(APPEND flags -O1 -g1 -fsanitize=${DELTAPROP_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${DELTAPROP_SANITIZE})
endif()
if(MINGW AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  add_compile_definitions(MS_WIN64=) # Python 3.11's headers work it out for MSVC alone.
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC spills wide vectors with aligned moves, to a stack that it cannot align on Windows.
  list(APPEND flags -Wa,-muse-unaligned-vector-move)
  add_link_options(-static) # Python does not look along PATH for MinGW's libraries.
endif()

include_directories(cpp)
# nanobind counts on Python.h for this, which leaves it out under the stable ABI.
add_compile_options(--include=cstdio)

set(targets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  list(APPEND targets avx2 avx512)
  include(cpp/kernels/amx/amx.cmake)
endif()
if(DELTAPROP_WIDE)
  list(APPEND targets wide)
endif()

nanobind_add_module(_core STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  cpp/bindings/module.cpp cpp/threads/loan.cpp cpp/threads/pool.cpp cpp/threads/system.cpp)
target_compile_options(_core PRIVATE ${flags})
set_source_files_properties(cpp/threads/system.cpp PROPERTIES COMPILE_OPTIONS -fno-exceptions)
target_link_libraries(_core PRIVATE Threads::Threads)
if(APPLE AND zig) # Its linker makes no bundles, and cannot read nanobind's list of Python's symbols.
  set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)
  set_property(TARGET _core PROPERTY LINK_OPTIONS -s -Wl,-dead_strip,-undefined,dynamic_lookup)
endif()

foreach(target IN LISTS targets)
  target_compile_definitions(_core PRIVATE HAS_${target})
  foreach(bits 32 64)
    set(build ${target}_${bits})
    add_library(${build} OBJECT cpp/kernels.cpp)
    target_compile_options(${build} PRIVATE ${flags})
    target_compile_definitions(${build} PRIVATE BUILD=${build} TARGET_${target} REAL_BITS=${bits})
    target_link_libraries(_core PRIVATE ${build})
  endforeach()
endforeach()

install(TARGETS _core LIBRARY DESTINATION deltaprop/engines)
