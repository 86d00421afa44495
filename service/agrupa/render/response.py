"""Writing a result in the format that the caller accepts."""

from dataclasses import replace

from isal import isal_zlib

from agrupa.analyses.analyze import AnalyzeResponse
from agrupa.analyses.choices import AnalyzeRequest
from agrupa.analyses.result import Result
from agrupa.context import Notice
from agrupa.job import Job, Sink
from agrupa.render.json_output import write_json
from agrupa.render.table_output import arrow_size, write_arrow, write_csv
from agrupa.schemas import media
from agrupa.schemas.export import ExportResponse
from agrupa.schemas.table import RequestOptions

# zlib's code for a gzip header and the largest window.
_GZIP_FRAME = 31


def _illustrated(result: Result, options: RequestOptions, accept: str) -> tuple[Result, bytes | None]:
    """The result with any plots and report in its answer, and the picture or page if that is the whole body."""
    plots = getattr(options, "plots", [])
    with_report = accept == media.HTML or options.includes("report")
    is_picture = accept in (media.SVG, media.PNG)
    if result.subject is None or not (plots or with_report or is_picture):
        return result, None
    # Matplotlib is slow to load.
    from agrupa.render.pictures import Artist
    from agrupa.render.report import report

    artist = Artist(result.subject())
    if is_picture:
        return result, artist.draw(
            plots[0] if plots else artist.usual_plot, "svg" if accept == media.SVG else "png"
        )
    answer = result.answer
    pictures = {name: artist.draw(name, "svg").decode() for name in dict.fromkeys(plots)}
    if pictures:
        answer = answer.updated(plots=pictures)
    if not with_report:
        return replace(result, answer=answer), None
    assert isinstance(answer, AnalyzeResponse)
    assert isinstance(options, AnalyzeRequest)
    page = report(answer, artist, options.file_name or options.source)
    return replace(
        result, answer=answer.updated(report=page)
    ), page.encode() if accept == media.HTML else None


def write_response(
    job: Job, result: Result, options: RequestOptions, warnings: list[Notice], sink: Sink
) -> None:
    """`warnings` is the job's own list, to which drawing may still add."""
    result, body = _illustrated(
        replace(result, answer=result.answer.updated(warnings=warnings)), options, job.accept
    )
    kind = media.JSON if job.accept == media.EVENTS else job.accept
    headers = {"content-type": f"{kind}; charset=utf-8" if kind.startswith("text/") else kind}
    if warnings:
        headers["agrupa-warnings"] = ", ".join(dict.fromkeys(warning.code for warning in warnings))
    # Floats in binary hardly compress.
    packer = None
    if job.gzip and (job.accept in (media.JSON, media.SVG) or kind.startswith("text/")):
        packer = isal_zlib.compressobj(1, wbits=_GZIP_FRAME)
        headers["content-encoding"] = "gzip"
    if kind == media.ARROW and (size := arrow_size(result)):
        headers["content-length"] = str(size)
    sink.start(headers)

    def write(data: bytes) -> None:
        sink.write(packer.compress(data) if packer else data)

    if body is not None:
        write(body)
    elif isinstance(result.answer, ExportResponse) and kind == media.SQL:
        write(f"{result.answer.sql}\n".encode())
    elif kind == media.ARROW:
        write_arrow(result, write)
    elif kind == media.CSV:
        write_csv(result, write, getattr(options, "csv_style", "comma"), is_as_sent=options.includes("table"))
    else:
        write_json(result, write)
    if packer:
        sink.write(packer.flush())
