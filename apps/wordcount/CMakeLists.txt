# Only the embedded form needs this file; `sakia run` compiles the app by itself.
cmake_minimum_required(VERSION 3.25)
project(wordcount LANGUAGES CXX)

if(NOT TARGET sakia::sakia)
  find_package(sakia 0.2 REQUIRED)
endif()

add_executable(wordcount main.cpp)
target_link_libraries(wordcount PRIVATE sakia::sakia)
