set(parsed sakia_actors sakia_triggers sakia_data)
sakia_test(fuzz LABEL unit USES ${parsed})

# Only the preset `fuzz` can link it.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer/main.cpp parsers.cpp)
target_link_libraries(fuzzer PRIVATE ${parsed} -fsanitize=fuzzer)
