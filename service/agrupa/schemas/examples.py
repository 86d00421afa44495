"""The small made-up tables behind Swagger's "Try it out"."""

SHOPS = {
    "shop": list("ABCDEFGHIJKLMNO"),
    "visits": [12, 14, 11, 13, 10, 41, 39, 43, 40, 42, 25, 27, 26, 24, 28],
    "basket": [56.5, 60, 58, 57, 59.5, 18.5, 20, 16, 17, 19.5, 63.5, 67, 65, 66.5, 64],
}
SHOP_GROUPS = [0] * 5 + [1] * 5 + [2] * 5
MIXED_SHOPS = SHOPS | {"area": ["rural"] * 5 + ["city"] * 5 + ["town"] * 5}
SHOP_MODEL = {
    "version": 1,
    "method": "kmeans",
    "columns": [{"name": "visits", "type": "numeric"}, {"name": "basket", "type": "numeric"}],
    "table_columns": ["shop", "visits", "basket"],
    "missing": "error",
    "metric": "euclidean",
    "p": 2,
    "prototypes": [[12, 58], [41, 18], [26, 36]],
    "labels": [0, 1, 2],
}
