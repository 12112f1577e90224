find_package(nlohmann_json REQUIRED)

# The simulation and the unit tests link it too.
add_library(sakia_ownership STATIC ownership_policy.cpp follow_policy.cpp)
target_link_libraries(sakia_ownership PUBLIC sakia_etcd)

sakia_folder(cluster_node EXCEPT ownership_policy.cpp follow_policy.cpp ALONE exact_solver.cpp
             USES sakia_ownership sakia_service sakia_mesh sakia_etcd sakia_postgres
                  sakia_copy sakia_placement)
target_link_libraries(sakia_cluster_node PRIVATE nlohmann_json::nlohmann_json)
