"""Small books for the sample `reconcile`, and the files that an office would keep them in."""

import io

from openpyxl import Workbook

INVOICES = """\
invoice_id,contract_id,vendor,invoice_date,quantity,unit_price,currency
A-1,C-1,Müller & Söhne,2026-01-01,2,1250.50,EUR
A-2,C-1,Müller & Söhne,2026-06-30,1,1275.51,EUR
A-1,C-1,Müller & Söhne,2026-01-01,2,1250.50,EUR
A-3,C-9,"Delta, Inc.",2026-03-14,1,0.10,USD
A-4,C-2,"Delta, Inc.",2026-07-01,1,0.10,USD
A-5,C-2,"Delta, Inc.",2026-03-15,1,0.10,EUR
A-6,C-1,Müller & Söhne,2026-03-16,10,1275.52,EUR
A-7,C-2,"Delta, Inc.",2026-03-17,3,0.10,USD
"""
CONTRACTS = """\
contract_id,vendor,unit_price,currency,valid_from,valid_to
C-1,Müller & Söhne,1250.50,EUR,2026-01-01,2026-06-30
C-2,"Delta, Inc.",0.10,USD,2026-01-01,2026-06-30
"""
MISMATCHES = [
    ("A-1", "duplicate"),
    ("A-3", "unknown_contract"),
    ("A-4", "outside_term"),
    ("A-5", "wrong_currency"),
    ("A-6", "overpriced"),
]

AGREEMENT = """\
Supply agreement C-1
The supplier is Müller & Söhne. Each pallet costs 1,250.50, payable in EUR.
The agreement runs from 1 January 2026 until 30 June 2026.
"""
TERMS = {
    "contract_id": {"value": "C-1", "quotation": "Supply agreement C-1"},
    "vendor": {"value": "Müller & Söhne", "quotation": "The supplier is Müller & Söhne."},
    "unit_price": {"value": "1,250.50", "quotation": "Each pallet costs 1,250.50"},
    "currency": {"value": "EUR", "quotation": "payable in EUR"},
    "valid_from": {"value": "1 January 2026", "quotation": "runs from 1 January 2026"},
    "valid_to": {"value": "30 June 2026", "quotation": "until 30 June 2026"},
}


def workbook(**sheets):
    book = Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    data = io.BytesIO()
    book.save(data)
    return data.getvalue()


def pdf(text):
    """One page in Helvetica. The text may hold no brackets or backslashes."""
    lines = b"".join(b"(%s) Tj T* " % line.encode("cp1252") for line in text.splitlines())
    stream = b"BT /F1 10 Tf 14 TL 40 800 Td %sET" % lines
    font = b"<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
    objects = [
        b"<< /Type /Catalog /Pages 2 0 R >>",
        b"<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        b"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents 4 0 R "
        b"/Resources << /Font << /F1 %s >> >> >>" % font,
        b"<< /Length %d >>\nstream\n%s\nendstream" % (len(stream), stream),
    ]
    data, table = b"%PDF-1.4\n", b"xref\n0 5\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        table += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    return data + table + b"trailer\n<< /Size 5 /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n" % len(data)
