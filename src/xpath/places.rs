//! Places on the globe, for `distance()` and `in-area()`. Latitude comes first, as in CAP and GeoRSS.

use super::item::Item;
use super::value::read_number;
use crate::xml::Node;

const SHAPES: [&str; 5] = ["polygon", "circle", "box", "point", "posList"];
/// The mean radius.
const EARTH_KM: f64 = 6371.0088;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Point {
    latitude: f64,
    longitude: f64,
}

impl Point {
    /// Reads `lat lon` or `lat,lon`, in degrees.
    pub fn read(text: &str) -> Option<Self> {
        let mut numbers = numbers(text);
        let point = Self::new(numbers.next()?, numbers.next()?);
        point.filter(|_| numbers.next().is_none())
    }

    /// Some publishers count longitude past 180, to keep a shape in one piece.
    fn new(latitude: f64, longitude: f64) -> Option<Self> {
        (latitude.abs() <= 90.0 && longitude.abs() <= 360.0).then_some(Self {
            latitude,
            longitude,
        })
    }

    /// The great-circle distance in kilometres, by the haversine formula.
    pub fn distance(self, other: Self) -> f64 {
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let scale = self.latitude.to_radians().cos() * other.latitude.to_radians().cos();
        let central = haversine(other.latitude - self.latitude)
            + scale * haversine(other.longitude - self.longitude);
        2.0 * EARTH_KM * central.sqrt().min(1.0).asin()
    }

    /// Whether the point is within a shape, or on its edge. A text that is no shape holds nothing.
    pub fn is_in(self, shape: &str) -> bool {
        let points = |numbers: &[f64]| -> Option<Vec<Self>> {
            let pairs = numbers.chunks(2);
            pairs
                .map(|pair| Self::new(pair[0], *pair.get(1)?))
                .collect()
        };
        match Vec::from_iter(numbers(shape))[..] {
            [latitude, longitude, radius] => {
                // CAP has a comma and kilometres, and GeoRSS has spaces and metres.
                let km = radius / if shape.contains(',') { 1.0 } else { 1000.0 };
                Self::new(latitude, longitude).is_some_and(|center| self.distance(center) <= km)
            }
            [south, west, north, east] => {
                let width = if east < west { 360.0 } else { 0.0 } + east - west;
                (south..=north).contains(&self.latitude)
                    && (self.longitude - west).rem_euclid(360.0) <= width
            }
            ref corners => points(corners).is_some_and(|ring| self.is_in_polygon(&ring)),
        }
    }

    /// The same for a node that is a shape, or that holds shapes as CAP's `area` does.
    pub(super) fn is_in_node(self, item: Item) -> bool {
        let Some(element) = item.whole().filter(|node| node.is_element()) else {
            return self.is_in(&item.text());
        };
        let is_shape = |node: &Node| match element.first_element_child() {
            Some(_) => SHAPES.contains(&node.tag_name().name()),
            None => *node == element,
        };
        let mut shapes = element.descendants().filter(is_shape);
        shapes.any(|shape| {
            let text = shape.text().unwrap_or_default();
            // GeoRSS also writes a circle as a point beside a radius in metres.
            let mut neighbours = [shape.next_sibling_element(), shape.prev_sibling_element()]
                .into_iter()
                .flatten();
            let radius = neighbours.find(|node| node.tag_name().name() == "radius");
            match Self::read(text).zip(radius.and_then(|radius| numbers(radius.text()?).next())) {
                Some((center, metres)) => self.distance(center) * 1000.0 <= metres,
                None => self.is_in(text),
            }
        })
    }

    /// Counts the edges that a ray to the east crosses. Each edge takes the shorter way round, so a
    /// polygon may lie across the 180th meridian.
    fn is_in_polygon(self, ring: &[Self]) -> bool {
        let [first, _, _, ..] = ring else {
            return false;
        };
        let (mut x, mut written) = (first.longitude, first.longitude);
        let corners = Vec::from_iter(ring.iter().chain([first]).map(|corner| {
            let step = corner.longitude - std::mem::replace(&mut written, corner.longitude);
            // An edge from -180 to 180 spans the whole globe.
            x += match step.abs() == 360.0 {
                true => step,
                false => (step + 180.0).rem_euclid(360.0) - 180.0,
            };
            (x, corner.latitude)
        }));
        let y = self.latitude;
        [0.0, 360.0, -360.0].into_iter().any(|turn| {
            let (x, mut is_inside) = (self.longitude + turn, false);
            for edge in corners.windows(2) {
                let ((x1, y1), (x2, y2)) = (edge[0], edge[1]);
                let side = (x2 - x1) * (y - y1) - (y2 - y1) * (x - x1);
                let is_between = (x - x1) * (x - x2) + (y - y1) * (y - y2) <= 1e-12;
                if side.abs() < 1e-12 && is_between {
                    return true;
                }
                is_inside ^= (y1 > y) != (y2 > y) && (side > 0.0) == (y2 > y1);
            }
            is_inside
        })
    }
}

/// NaN stands for a word that is no number.
fn numbers(text: &str) -> impl Iterator<Item = f64> {
    let words = text.split(|c: char| c == ',' || c.is_whitespace());
    words
        .filter(|word| !word.is_empty())
        .map(|word| read_number(word, false))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(text: &str) -> Point {
        Point::read(text).unwrap()
    }

    #[test]
    fn distances_are_along_the_globe() {
        for (a, b, km) in [
            ("0 0", "1,0", 111.0),
            ("0 179.5", "0, -179.5", 111.0),
            ("90 0", "-90 0", 20_015.0),
            ("60 0", "60 180", 6672.0),
        ] {
            assert_eq!(point(a).distance(point(b)).round(), km);
        }
        for text in ["", "45", "91 0", "45 7 1", "45N 7E", "45,5 7,5"] {
            assert_eq!(Point::read(text), None, "{text}");
        }
    }

    #[test]
    fn an_element_covers_what_one_of_its_shapes_does() {
        for xml in [
            "<area><areaDesc>1 2 3</areaDesc><polygon>5,5 5,6 6,6</polygon><circle>0,0 112</circle></area>",
            "<entry><point>0 0</point><radius>112000</radius></entry>",
            "<shape>0,0 112</shape>",
        ] {
            let document = crate::xml::Document::parse(xml).unwrap();
            assert!(
                point("1 0").is_in_node(document.root_element().into()),
                "{xml}"
            );
            assert!(
                !point("1 2").is_in_node(document.root_element().into()),
                "{xml}"
            );
        }
    }

    #[test]
    fn shapes_hold_their_inside_and_their_edge() {
        for (shape, inside, outside) in [
            ("45,7 45,8 46,8 46,7 45,7", "45.5 7.5", "44.9 7.5"),
            ("45 7 45 8 46 8 46 7", "46 7.5", "46 8.1"),
            ("0,0 0,4 4,4 1,2 4,0 0,0", "0.5 2", "3 2"),
            ("-1,179 -1,-179 1,-179 1,179 -1,179", "0 -179.5", "0 0"),
            ("0,-180 0,180 10,180 10,-180 0,-180", "5 30", "11 30"),
            ("0,0 112", "1 0", "1.1 0"),
            ("0 0 112000", "1 0", "1.1 0"),
            ("-1 170 1 -170", "0 180", "0 0"),
        ] {
            assert!(point(inside).is_in(shape), "{shape}");
            assert!(!point(outside).is_in(shape), "{shape}");
        }
        for shape in ["", "0 0", "0,0 x", "0 0 1 1 2"] {
            assert!(!point("0 0").is_in(shape), "{shape}");
        }
    }
}
