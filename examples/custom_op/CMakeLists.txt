cmake_minimum_required(VERSION 3.25)
project(my_ladle LANGUAGES CXX)

find_package(ladle CONFIG REQUIRED)
add_executable(my_ladle main.cc)
target_link_libraries(my_ladle PRIVATE ladle::cli)
