import pytest

from kscm_storage.errors import KSCMError
from kscm_storage.text import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["\n", "Ü\n", "path,label\r\n1.jpg,forêt\r\n2.jpg,“5 µm” – €\r\n"])
def test_text_is_read_as_it_was_written(text, encoding):
    assert read_text(text.encode(encoding), "list.csv") == text


@pytest.mark.parametrize("content", [b"PK\3\4\x14\0\6\0\xff", "path,label\n".encode("utf-16-le")])
def test_other_files_are_refused_by_name(content):
    with pytest.raises(KSCMError, match=r"list\.csv is not plain text"):
        read_text(content, "list.csv")
