add_executable(hello_example hello.cpp)
target_link_libraries(hello_example PRIVATE sakia::sakia)
