find_package(nlohmann_json REQUIRED)

sakia_folder(cluster_node ALONE exact_solver.cpp
             USES sakia_server sakia_mesh sakia_etcd sakia_redis sakia_placement)
target_link_libraries(sakia_cluster_node PRIVATE nlohmann_json::nlohmann_json)
