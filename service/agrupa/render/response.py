"""Writing a result in the format that the caller accepts."""

from isal import isal_zlib

from agrupa.analyses.result import Result
from agrupa.job import Job, Sink
from agrupa.render.json_output import write_json
from agrupa.render.table_output import arrow_size, write_arrow, write_csv
from agrupa.schemas import media

_GZIP_FRAME = 31


def write_response(job: Job, result: Result, csv_style: str, sink: Sink) -> None:
    kind = media.JSON if job.accept == media.EVENTS else job.accept
    headers = {"content-type": f"{kind}; charset=utf-8" if kind.startswith("text/") else kind}
    if codes := dict.fromkeys(warning.code for warning in result.fields["warnings"]):
        headers["agrupa-warnings"] = ", ".join(codes)
    # Floats in binary hardly compress.
    packer = None
    if job.gzip and (job.accept in (media.JSON, media.SVG) or kind.startswith("text/")):
        packer, headers["content-encoding"] = isal_zlib.compressobj(1, wbits=_GZIP_FRAME), "gzip"
    if kind == media.ARROW and (size := arrow_size(result)):
        headers["content-length"] = str(size)
    sink.start(headers)

    def write(data: bytes) -> None:
        sink.write(packer.compress(data) if packer else data)

    if result.body is not None:
        write(result.body)
    elif kind == media.ARROW:
        write_arrow(result, write)
    elif kind == media.CSV:
        write_csv(result, write, csv_style)
    else:
        write_json(result, write)
    if packer:
        sink.write(packer.flush())
