"""Damaged files, for property tests."""

from hypothesis import strategies as st


def damaged(originals):
    """Files with a few stretches overwritten, mostly by bytes that mean something in a CSV."""

    def apply(content, edits):
        for start, length, new in edits:
            start %= len(content) + 1
            content = content[:start] + new + content[start + length :]
        return content

    meaningful = st.sampled_from([*(bytes([byte]) for byte in b'",;\t\r\n\0#.:/\\'), b"\xff\xfe", b"sep=", b".."])
    edit = st.tuples(st.integers(0, 500), st.integers(0, 30), meaningful | st.binary(max_size=4))
    return st.builds(apply, st.sampled_from(originals), st.lists(edit, min_size=1, max_size=4))
