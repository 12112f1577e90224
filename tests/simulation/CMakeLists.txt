sakia_test(simulation LABEL unit USES sakia_service sakia_ownership)
if(NOT CMAKE_UNITY_BUILD_BATCH_SIZE)
  return()
endif()
target_compile_options(simulation_test PRIVATE -O1)

# The same program, but a remote shard obeys what was meant for an earlier epoch. It must find that out.
set(original "${PROJECT_SOURCE_DIR}/actors/remote/remote_shard.cpp")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${original}")
file(READ "${original}" code)
string(REPLACE "if (told.epoch != epoch_) return;" "" code "${code}")
file(GENERATE OUTPUT unfenced.cpp CONTENT "${code}")
add_executable(unfenced_test "${CMAKE_CURRENT_BINARY_DIR}/unfenced.cpp"
                             $<TARGET_OBJECTS:simulation_test>)
target_link_libraries(unfenced_test PRIVATE $<TARGET_PROPERTY:simulation_test,LINK_LIBRARIES>)
add_test(NAME unfenced COMMAND unfenced_test --gtest_filter=*.EverySeed*)
set_tests_properties(unfenced PROPERTIES PASS_REGULAR_EXPRESSION "seed [0-9]+ breaks a rule")
