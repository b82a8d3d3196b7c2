"""The printed calibration targets: a ChArUco board for the lens, and numbered markers for the tank."""

from pathlib import Path

import cv2
import numpy as np

from tracking.calibration.camera import Lens

SQUARES = (9, 6)
MAX_MARKERS = 24  # the board's own markers are numbered from here
MIN_CORNERS = 12
_DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_100)
_BOARD = cv2.aruco.CharucoBoard(SQUARES, 1.0, 0.75, _DICTIONARY, MAX_MARKERS + np.arange(SQUARES[0] * SQUARES[1] // 2))


def board_picture() -> np.ndarray:
    return _BOARD.generateImage((300 * SQUARES[0] + 200, 300 * SQUARES[1] + 200), marginSize=100)


def marker_picture(number: int, side_px: int) -> np.ndarray:
    """The image of one ArUco marker, with the white border that its detection needs."""
    return np.pad(
        cv2.aruco.generateImageMarker(_DICTIONARY, number, side_px // 8 * 6), side_px // 8, constant_values=255
    )


def write_targets(path: Path, centres_cm: list[tuple[float, float]]) -> None:
    """A PDF: the board, then the markers, each labelled with its place. The size of the print does not matter."""
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    markers = [
        (marker_picture(i, 800), f"Marker {i}: centre at ({x:g}, {y:g}) cm") for i, (x, y) in enumerate(centres_cm)
    ]
    pages = [[(board_picture(), "Lens board: glue it to something flat")]]
    with PdfPages(path) as pdf:
        for page in pages + [markers[i : i + 6] for i in range(0, len(markers), 6)]:
            figure = Figure((11, 8.2), layout="constrained")
            for place, (picture, label) in enumerate(page, 1):
                axes = figure.add_subplot(*((1, 1) if page is pages[0] else (2, 3)), place)
                axes.imshow(picture, "gray", interpolation="none")
                axes.set(title=label, xticks=[], yticks=[])
            pdf.savefig(figure)


def find_board(picture: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The board's corners in its own coordinates (n, 3) and in the picture (n, 2); None if too few are in view."""
    corners, ids = cv2.aruco.CharucoDetector(_BOARD).detectBoard(picture)[:2]
    if ids is None or len(ids) < MIN_CORNERS:  # OpenCV 4 gives None for nothing, and 5 an empty array
        return None
    return np.reshape(_BOARD.getChessboardCorners(), (-1, 3))[np.ravel(ids)], np.reshape(corners, (-1, 2))


def find_markers(picture: np.ndarray) -> dict[int, np.ndarray]:
    """The four corners of each marker in view, by its number."""
    parameters = cv2.aruco.DetectorParameters()
    parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
    corners, ids = cv2.aruco.ArucoDetector(_DICTIONARY, parameters).detectMarkers(picture)[:2]
    numbers = [] if ids is None else np.ravel(ids).tolist()
    return {
        int(number): np.reshape(points, (4, 2)).astype(float) for number, points in zip(numbers, corners, strict=True)
    }


def marker_centre(corners_px: np.ndarray, lens: Lens) -> np.ndarray:
    """The undistorted image coordinates of the centre of a marker with these corners."""
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32)
    view = cv2.getPerspectiveTransform(square, lens.straighten(corners_px).astype(np.float32))
    return view[:2, 2] / view[2, 2]
