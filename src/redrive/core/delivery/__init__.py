"""The values of a delivery: the request, the pace, and the lane's record."""
