"""Small kernels that the tests of several passes use."""

import numpy as np


def negated(a, out):
    for i in range(len(a)):
        out[i] = -a[i]


def total(a, out):
    for i in range(len(a)):
        out[0] += a[i]


def argmax(a, out):
    best, where = np.float32(-9), -1
    for i in range(len(a)):
        if a[i] > best:
            best, where = a[i], i
    out[0] = where


def centred(a, out):
    s = np.float32(0)
    for i in range(len(a)):
        s += a[i]
    for i in range(len(a)):
        out[i] = a[i] - s


def running_sum(a, out):
    s = np.float32(0)
    for i in range(len(a)):
        s += a[i]
        out[i] = s


def histogram(label, out):
    for i in range(len(label)):
        out[label[i]] += 1


def product(a, b, out):
    for i in range(a.shape[0]):
        for j in range(b.shape[1]):
            s = np.float32(0)
            for k in range(a.shape[1]):
                s += a[i, k] * b[k, j]
            out[i, j] = s


def through_scratch(a, out):
    t = np.empty(len(a), np.float32)
    for i in range(len(a)):
        t[i] = -a[i]
    for i in range(len(a)):
        out[i] = t[len(a) - 1 - i]
