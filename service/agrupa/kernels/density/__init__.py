"""HDBSCAN and DBSCAN, from the minimum spanning tree under mutual reachability."""
