add_executable(kmeans_example main.cpp)
target_link_libraries(kmeans_example PRIVATE sakia::sakia)
