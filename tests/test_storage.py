import os

from fedscore.storage import write_files


def test_a_pipe_is_written_to_and_a_link_is_followed(tmp_path):
    pipe, link, target = (tmp_path / name for name in ("pipe", "link", "target"))
    os.mkfifo(pipe)
    link.symlink_to(target)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_files({pipe: "through", link: "behind"})
        assert reader.read() == b"through"
    assert (pipe.is_fifo(), link.is_symlink(), target.read_text()) == (True, True, "behind")
