"""The same work as work.kf, for pyinfra."""

from pyinfra import host  # type: ignore[import-not-found]
from pyinfra.facts.files import File  # type: ignore[import-not-found]
from pyinfra.operations import files, server  # type: ignore[import-not-found]

here = f"{host.data.root}/{host.name}"

for n in range(5):
    files.directory(f"{here}/d{n}", mode="755")

for n in range(15):
    files.template(host.data.template, f"{here}/d{n % 5}/f{n}.conf", mode="644", host_name=host.name, n=n)

for n in range(10):
    files.line(f"{here}/settings.conf", f"^key{n} =.*", replace=f"key{n} = {n}")

for n in range(10):
    if not host.get_fact(File, f"{here}/done{n}"):
        server.shell(f"touch {here}/done{n}")
