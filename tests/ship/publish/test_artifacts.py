from envbuild.ship.publish.artifacts import attach_sbom, fetch_manifest
from envbuild.ship.publish.destination import parse_destination
from envbuild.ship.publish.oci import oci_image
from envbuild.ship.publish.registry import open_registry, push


def test_an_sbom_joins_the_images_referrers_once(image, cache, registry, use):
    use(registry.login())
    compressed = oci_image(image, cache)
    with open_registry(parse_destination(f"{registry.host}/env")) as connection:
        push(compressed, connection, cache)
        for sbom in (b'{"version": 1}', b'{"version": 2}', b'{"version": 2}'):
            tag = attach_sbom(sbom, compressed.manifest, connection, cache)
        assert fetch_manifest(connection, tag)["subject"] == compressed.manifest.descriptor
        assert len(fetch_manifest(connection, tag.removesuffix(".sbom"))["manifests"]) == 2
