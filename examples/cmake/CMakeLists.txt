# A project that uses the installed library: cmake -B build && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(average C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(gradwire REQUIRED IMPORTED_TARGET gradwire)

add_executable(average ../average.c)
target_link_libraries(average PRIVATE PkgConfig::gradwire)
