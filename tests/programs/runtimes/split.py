"""Spends three quarters of its time in heavy, and the rest in light."""


def heavy(x):
    for _ in range(30000):
        x = x * x % 1009 + 1
    return x


def light(x):
    for _ in range(10000):
        x = x * x % 1009 + 1
    return x


def main():
    x = 1
    for _ in range(300):
        x = light(heavy(x))


main()
