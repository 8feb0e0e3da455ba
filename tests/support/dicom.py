"""Synthetic DICOM series and structure sets, written with pydicom."""

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from support.files import oblique_affine


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def save(dataset, path, syntax=uid.ExplicitVRLittleEndian):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not hasattr(dataset, "file_meta"):
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)
    return path


def _decimals(values):
    return [f"{value:.9g}" for value in values]


def make_series(values, affine=None, **elements):
    """One dataset a slice. An element given as a function gets the slice's index."""
    affine = oblique_affine() if affine is None else affine
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    shared = {
        "SOPClassUID": uid.CTImageStorage if elements.get("Modality") == "CT" else uid.MRImageStorage,
        **{
            name: uid.generate_uid()
            for name in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
        },
        **{"PatientName": "Test^Case", "PatientID": "0001", "PatientBirthDate": "", "PatientSex": ""},
        **{"StudyID": "1", "StudyDate": "20200101", "StudyTime": "100000", "AccessionNumber": ""},
        **{"Modality": "MR", "SeriesNumber": 1, "ImageType": ["ORIGINAL", "PRIMARY"]},
        **{"Rows": values.shape[1], "Columns": values.shape[2], "SamplesPerPixel": 1},
        **{"BitsAllocated": 16, "BitsStored": 16, "HighBit": 15, "PhotometricInterpretation": "MONOCHROME2"},
        "PixelRepresentation": int(values.dtype.kind == "i"),
        "PixelSpacing": _decimals(spacing[1:]),
        "SliceThickness": f"{spacing[0]:.6g}",
        "ImageOrientationPatient": _decimals([*affine[:3, 2] / spacing[2], *affine[:3, 1] / spacing[1]]),
    }
    slices = []
    for index, plane in enumerate(values):
        own = {name: value(index) if callable(value) else value for name, value in elements.items()}
        place = {
            "SOPInstanceUID": uid.generate_uid(),
            "InstanceNumber": index + 1,
            "ImagePositionPatient": _decimals((affine @ (index, 0, 0, 1))[:3]),
        }
        slices.append(item(**shared | place | own))
        slices[-1].add_new("PixelData", "OW", plane.astype(plane.dtype.newbyteorder("<")).tobytes())
    return slices


def save_series(folder, slices, prefix="IM", syntax=uid.ExplicitVRLittleEndian):
    for index, dataset in enumerate(slices):
        save(dataset, folder / f"{prefix}{index:04}", syntax)
    return folder


def square(index, top, left, size, affine=None):
    """A contour round `size` x `size` pixels of one slice, in the world."""
    affine = oblique_affine() if affine is None else affine
    corners = [(0, 0), (0, size), (size, size), (size, 0)]
    return index, np.array([affine @ (index, top + r - 0.5, left + c - 0.5, 1) for r, c in corners])[:, :3]


def make_rtstruct(slices, structures):
    """`structures` maps each name to its (slice index, points) contours."""
    first = slices[0]

    def contour(index, points):
        return item(
            ContourImageSequence=[item(ReferencedSOPInstanceUID=slices[index].SOPInstanceUID)],
            ContourGeometricType="CLOSED_PLANAR",
            NumberOfContourPoints=len(points),
            ContourData=_decimals(points.ravel()),
        )

    study = item(RTReferencedSeriesSequence=[item(SeriesInstanceUID=first.SeriesInstanceUID)])
    return item(
        SOPClassUID=uid.RTStructureSetStorage,
        SOPInstanceUID=uid.generate_uid(),
        SeriesInstanceUID=uid.generate_uid(),
        Modality="RTSTRUCT",
        **{name: first.get(name) for name in ("PatientName", "PatientID", "StudyInstanceUID")},
        ReferencedFrameOfReferenceSequence=[
            item(FrameOfReferenceUID=first.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[item(ROINumber=n, ROIName=name) for n, name in enumerate(structures, 1)],
        ROIContourSequence=[
            item(ReferencedROINumber=number, ContourSequence=[contour(*each) for each in contours])
            for number, contours in enumerate(structures.values(), 1)
        ],
    )


def make_seg(slices, regions, kind="BINARY"):
    """A SEG written by highdicom, without its empty frames. `regions` maps names to [slice, row, column]."""
    import highdicom
    from pydicom.sr.codedict import codes

    descriptions = [
        highdicom.seg.SegmentDescription(number, name, codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for number, name in enumerate(regions, 1)
    ]
    pixels = np.stack(list(regions.values()), axis=-1)
    identifiers = uid.generate_uid(), 99, uid.generate_uid(), 1
    return highdicom.seg.Segmentation(slices, pixels, kind, descriptions, *identifiers, "a", "b", "c", "d")
