"""What the command line chose: which rows of the current part, and how thoroughly."""
import argparse
import re

options = argparse.Namespace(list=False, quick=False, runs=None)
_selectors = []
_unmatched = set()


def choose(selectors):
    """Starts a part. A selector is a sequence of words, in which "a,b" stands for either."""
    _selectors[:] = selectors
    _unmatched.clear()
    _unmatched.update(selectors)


def unmatched():
    return sorted(_unmatched)


def wanted(*words):
    """Tells whether to run the row that these words describe."""
    matching = [selector for selector in _selectors
                if all(set(either.split(",")) & set(words) for either in selector)]
    _unmatched.difference_update(matching)
    if matching and options.list:
        print("  " + ":".join(words))
    return bool(matching) and not options.list


def words_of(name):
    """The words of a row's name, with options stripped of their dashes."""
    return re.findall(r"\w[\w-]*", name.lower())


def sized(count):
    return max(count // 10, 1) if options.quick else count


def repeats(runs):
    return options.runs or (1 if options.quick else runs)
