"""The small made-up tables behind Swagger's "Try it out"."""

SHOPS = {
    "shop": ["A", "B", "C", "D", "E", "F", "G", "H"],
    "visits": [12, 14, 11, 41, 38, 44, 25, 27],
    "basket": [55.0, 61.5, 58.0, 18.5, 21.0, 16.0, 33.5, 37.0],
}
SHOP_GROUPS = [0, 0, 0, 1, 1, 1, 2, 2]
MIXED_SHOPS = SHOPS | {"area": ["rural", "rural", "rural", "city", "city", "city", "town", "town"]}
