from hifrac.report.page import Notice, PageTable, Section, Verbatim, write_page


def test_text_stays_text(tmp_path):
    text = "<b>NGC & co</b>"
    blocks = [text, Notice(text), Verbatim(text, text), PageTable([text], [[text]], text)]
    write_page(tmp_path / "report.html", text, [Section(text, blocks)], text)
    page = (tmp_path / "report.html").read_text()
    assert "<b>" not in page
    assert page.count("&lt;b&gt;NGC &amp; co") == 11


def test_markdown_keeps_its_columns():
    assert PageTable(["a"], [["x|y"]]).markdown() == "| a |\n| --- |\n| x\\|y |\n"
