"""Decides what each file is, and reads it. Only a contract may be a document."""

from dataclasses import dataclass, field

from foureyes import StepFailed
from foureyes_examples.reconcile import limits
from foureyes_examples.reconcile.books import Contract, Invoice
from foureyes_examples.reconcile.documents import Document, is_pdf, read_document
from foureyes_examples.reconcile.reading import CONTRACT_COLUMNS, INVOICE_COLUMNS, contracts_in, invoices_in
from foureyes_examples.reconcile.sheets import is_workbook
from foureyes_examples.reconcile.table import has_header, read_table
from foureyes_examples.reconcile.text_files import CodePage, decode

_OLD_OFFICE = b"\xd0\xcf\x11\xe0"


@dataclass
class Books:
    code_page: CodePage = "cp1252"
    invoices: list[Invoice] = field(default_factory=list)
    contracts: list[Contract] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What a checker should know of how the files were read."""

    def read_invoices(self, name: str, data: bytes) -> None:
        if is_pdf(data):
            raise StepFailed(f"{name} is a PDF. Give the invoices as CSV or xlsx.")
        table = read_table(name, self._content(name, data), INVOICE_COLUMNS)
        self.invoices = invoices_in(table)
        self.notes += table.notes

    def read_contracts(self, name: str, data: bytes) -> None:
        content = self._content(name, data)
        # A spreadsheet saves a table as .txt too, so the name alone does not make it prose.
        is_text = name.lower().endswith((".txt", ".md"))
        if is_pdf(data) or (
            is_text and isinstance(content, str) and not has_header(content, CONTRACT_COLUMNS)
        ):
            self.documents.append(read_document(name, content))
            return
        table = read_table(name, content, CONTRACT_COLUMNS)
        self.contracts += contracts_in(table)
        self.notes += table.notes
        if len(self.contracts) > limits.ROWS:
            raise StepFailed(
                f"{name} takes the contracts past {limits.ROWS:,}. Split them over several runs."
            )

    def _content(self, name: str, data: bytes) -> str | bytes:
        if not data:
            raise StepFailed(f"{name} is empty.")
        if is_pdf(data) or is_workbook(data):
            return data
        if data.startswith(_OLD_OFFICE):
            raise StepFailed(f"{name} is in an old Office format, or has a password. Save it as xlsx or CSV.")
        return decode(name, data, self.code_page, self.notes)
