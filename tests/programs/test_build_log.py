"""What is made of the compilers' logs. These are nvcc 13.0's and gcc's own words."""

from gpusim.programs import build_errors


def test_a_curly_quote_is_named(tmp_path):
    (file := tmp_path / "a.cu").write_text("int main() { printf(\u201chi\u201d); }\n", encoding="utf-8")
    finding = build_errors.failure(f"{file}:1:21: error: extended character \u201c is not valid in an identifier\n")
    assert "U+201C" in finding.message and finding.help == 'type `"` in its place'


def test_a_warning_about_the_users_code_becomes_one_hint_and_the_rest_stays(tmp_path):
    (file := tmp_path.resolve() / "a.cu").write_text("__global__ void k(int* p) { int q; p[0] = q; }\n")
    ours = f'{file}(1): warning #549-D: variable "q" is used before its value is set\n  int q; p[0] = q;\n  ^\n\n'
    other = "/usr/bin/ld: warning: a.o: missing .note.GNU-stack section\n"
    [hint], rest = build_errors.split_warnings(ours + other + ours, [str(file)])
    assert (hint.kind, hint.is_hint, hint.places[0].line, rest) == ("compiler-warning", True, 1, other)
