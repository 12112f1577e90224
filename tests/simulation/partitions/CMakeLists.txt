# A benchmark counts its messages.
sakia_folder(simulated_partitions WITH model EXCEPT partitions_test.cpp
             USES sakia_service sakia_ownership)
sakia_test(partition_simulation LABEL unit USES sakia_simulated_partitions)
if(NOT CMAKE_UNITY_BUILD_BATCH_SIZE)
  return()
endif()
target_compile_options(sakia_simulated_partitions PRIVATE -O1)
target_compile_options(partition_simulation_test PRIVATE -O1)

# The same program, but a home that is no longer sure of its app goes on renewing its followers'
# terms. It must find that out. The linker takes the first of two definitions.
set(original "${PROJECT_SOURCE_DIR}/actors/partitions/remote_follower.cpp")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${original}")
file(READ "${original}" code)
string(REPLACE "home_.is_sure()" "true" code "${code}")
file(GENERATE OUTPUT unsure_home.cpp CONTENT "${code}")
add_executable(unsure_home_test "${CMAKE_CURRENT_BINARY_DIR}/unsure_home.cpp"
                                $<TARGET_OBJECTS:partition_simulation_test>)
target_link_libraries(unsure_home_test PRIVATE
                      $<TARGET_PROPERTY:partition_simulation_test,LINK_LIBRARIES>)
target_link_options(unsure_home_test PRIVATE LINKER:--allow-multiple-definition)
add_test(NAME unsure_home COMMAND unsure_home_test --gtest_filter=*.EverySeed*)
set_tests_properties(unsure_home PROPERTIES
  PASS_REGULAR_EXPRESSION "was answered.*seed [0-9]+ breaks a rule")
