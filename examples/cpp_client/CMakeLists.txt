cmake_minimum_required(VERSION 3.25)
project(read_batches LANGUAGES CXX)

find_package(ladle CONFIG REQUIRED)
add_executable(read_batches main.cc)
target_link_libraries(read_batches PRIVATE ladle::client)
