"""Ranked words (see ``Topology``): made from sorted slots, and read back."""

import numpy as np

from vdbtool.grid.layout import Level


def run_heads(keys: np.ndarray) -> np.ndarray:
    """True where a sorted array takes a new value."""
    heads = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=heads[1:])
    return heads


def ranked_words(level: Level, paths: np.ndarray) -> np.ndarray:
    """The words of the nodes that hold ``paths``: distinct, ascending, each ending in its slot."""
    first = np.flatnonzero(run_heads(paths >> 5))  # each occupied word's first path
    word_paths, words_per_node = paths[first] >> 5, level.slots // 32
    new_node = run_heads(word_paths // words_per_node)
    place = (np.cumsum(new_node) - 1) * words_per_node + (word_paths % words_per_node).view("i8")
    words = np.zeros((np.count_nonzero(new_node) * words_per_node, 2), np.uint32)
    if len(paths):
        bits = np.uint32(1) << (paths.astype(np.uint32) & 31)
        words[place, 0] = np.bitwise_or.reduceat(bits, first)
        np.cumsum(np.bitwise_count(words[:-1, 0]), dtype=np.uint32, out=words[1:, 1])
    return words


def places(level: Level, paths: np.ndarray) -> np.ndarray:
    """For each of ``paths``, its node's number * slots + its slot."""
    node = np.cumsum(run_heads(paths // level.slots)) - 1
    return node * level.slots + (paths % level.slots).view(np.int64)


def child_numbers(
    level: Level, words: np.ndarray, node: np.ndarray, slot: np.ndarray
) -> np.ndarray:
    """The number of the child in each occupied slot."""
    found = words.take(node.astype(np.intp) * (level.slots // 32) + (slot >> 5), axis=0)
    return found[:, 1] + np.bitwise_count(found[:, 0] & ((np.uint32(1) << (slot & 31)) - 1))


def count_bits(masks: np.ndarray) -> np.ndarray:
    """The voxels of each leaf."""
    counts = np.bitwise_count(masks).view(np.uint64)[:, 0]  # eight bytes, each at most 64
    pairs = (counts & 0x00FF00FF00FF00FF) + (counts >> 8 & 0x00FF00FF00FF00FF)
    return (pairs * 0x0001000100010001 >> 48).view(np.int64)


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """Where runs of these lengths begin when laid end to end, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=starts[1:])
    return starts
