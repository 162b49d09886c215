from kernelclust.testing import assert_conforms


def test_every_part_conforms():
    assert_conforms("kernelclust-template")
