import pytest

from agrupa.schemas.media import TSV, UNLABELLED
from tests.tables.formats import xlsx_bytes

TABLE = "região,x\nSão Paulo,1\nBelém,2\n"
# As Apache HttpClient labels every form.
FORM = "multipart/form-data; charset=ISO-8859-1; boundary=b"


def form(**parts):
    """Each part is its content and its Content-Type, if any."""
    body = b""
    for name, (content, label) in parts.items():
        headers = f'Content-Disposition: form-data; name="{name}"\r\n'
        if label:
            headers = f"content-TYPE: {label}\r\n{headers}"
        body += b"--b\r\n%s\r\n%s\r\n" % (headers.encode(), content)
    return body + b"--b--\r\n"


def names(answer):
    return [column["name"] for column in answer["columns"]]


@pytest.mark.parametrize(
    ("encoding", "label"),
    [
        ("utf-8", None),
        ("utf-8", UNLABELLED),
        ("utf-8", "text/csv; name=t.csv; charset=UTF-8"),
        ("cp850", 'text/csv; charset="cp850"'),
        ("utf-16-le", "application/unheard-of; charset=UTF-16LE"),
    ],
)
def test_a_file_has_its_own_charset(service, encoding, label):
    body = form(file=(TABLE.encode(encoding), label))
    assert service.file("kmeans?k=1", body, FORM)["ids"] == ["São Paulo", "Belém"]


def test_options_have_their_own_charset_and_override_the_files(service):
    options = '{"id_column": "região", "encoding": "utf-8", "k": 1}'.encode("latin-1")
    file = (TABLE.encode(), "text/csv; charset=cp850")
    body = form(file=file, options=(options, "text/plain; charset=ISO-8859-1"))
    assert service.file("kmeans", body, FORM)["ids"] == ["São Paulo", "Belém"]
    assert "`options`" in service.refusal("kmeans", form(file=file, options=(options, None)), FORM).detail


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"a;b\tc\nx;y\t1\nz;w\t2\nSource: one; another\n", ["a;b", "c"]),
        (b"a,b\n1,2\n3,5\n", ["a", "b"]),
        (xlsx_bytes([["a", "b"], [1, 2]]), ["a", "b"]),
    ],
    ids=["tabs", "commas", "xlsx"],
)
def test_a_label_of_tsv_counts_unless_it_is_wrong(service, content, expected):
    assert names(service.file("columns", form(file=(content, TSV)), FORM)) == expected


@pytest.mark.parametrize("first", ["ARROZ", "ARROW1", "PAR1"])
def test_a_header_is_not_taken_for_a_signature(service, first):
    assert names(service.file("columns", f"{first},b\n1,2\n3,5\n", UNLABELLED)) == [first, "b"]
