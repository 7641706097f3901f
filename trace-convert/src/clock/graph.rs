//! A directed graph with weights, and the two searches that clock repair makes in one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub struct Graph {
    /// Where each node's edges start in `edges`, and where the last node's end.
    starts: Vec<u32>,
    /// The node that each edge leads to, and its weight.
    edges: Vec<(u32, f64)>,
}

impl Graph {
    /// Each edge is the node that it leaves, the node that it leads to, and its weight.
    pub fn new(nodes: usize, edges: impl Iterator<Item = (u32, u32, f64)> + Clone) -> Self {
        let mut starts = vec![0; nodes + 1];
        edges.clone().for_each(|(from, ..)| starts[from as usize] += 1);
        (1..=nodes).for_each(|node| starts[node] += starts[node - 1]);
        let mut sorted = vec![(0, 0.0); starts[nodes] as usize];
        for (from, to, weight) in edges {
            starts[from as usize] -= 1;
            sorted[starts[from as usize] as usize] = (to, weight);
        }
        Self { starts, edges: sorted }
    }

    pub fn nodes(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn edges_from(&self, node: u32) -> &[(u32, f64)] {
        &self.edges[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }

    pub fn reversed(&self) -> Self {
        let turned =
            |from| self.edges_from(from).iter().map(move |&(to, weight)| (to, from, weight));
        Self::new(self.nodes(), (0..self.nodes() as u32).flat_map(turned))
    }

    /// For each node, the lowest node of its strongly connected component (Kosaraju's algorithm).
    pub fn components(&self) -> Vec<u32> {
        let (mut finished, mut is_seen) = (Vec::new(), vec![false; self.nodes()]);
        (0..self.nodes() as u32).for_each(|root| self.search(root, &mut is_seen, &mut finished));
        let (reversed, mut components) = (self.reversed(), vec![0; self.nodes()]);
        is_seen.fill(false);
        for root in finished.into_iter().rev() {
            let mut members = Vec::new();
            reversed.search(root, &mut is_seen, &mut members);
            let lowest = members.iter().copied().fold(root, u32::min);
            members.into_iter().for_each(|member| components[member as usize] = lowest);
        }
        components
    }

    /// Each node's distance from the nearest of `sources` (Dijkstra's algorithm). No weight may be
    /// negative.
    pub fn distances(&self, sources: impl IntoIterator<Item = u32>) -> Vec<f64> {
        let mut distances = vec![f64::INFINITY; self.nodes()];
        // The bits of numbers that are not negative are in the order of the numbers.
        let mut queue: BinaryHeap<_> = sources.into_iter().map(|node| Reverse((0, node))).collect();
        queue.iter().for_each(|Reverse((_, node))| distances[*node as usize] = 0.0);
        while let Some(Reverse((bits, node))) = queue.pop() {
            let distance = f64::from_bits(bits);
            if distance > distances[node as usize] {
                continue;
            }
            for &(next, weight) in self.edges_from(node) {
                if distance + weight < distances[next as usize] {
                    distances[next as usize] = distance + weight;
                    queue.push(Reverse(((distance + weight).to_bits(), next)));
                }
            }
        }
        distances
    }

    /// Searches depth first, and adds each new node to `finished` after all that it leads to.
    fn search(&self, root: u32, is_seen: &mut [bool], finished: &mut Vec<u32>) {
        let mut is_new = |node: u32| !std::mem::replace(&mut is_seen[node as usize], true);
        let mut path = Vec::from_iter(is_new(root).then(|| (root, self.edges_from(root).iter())));
        while let Some((node, edges)) = path.last_mut() {
            if let Some(&(next, _)) = edges.find(|edge| is_new(edge.0)) {
                path.push((next, self.edges_from(next).iter()));
            } else {
                finished.push(*node);
                path.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn components_and_distances_follow_the_direction_of_the_edges() {
        let edges = [(1, 0, 1.0), (1, 2, 5.0), (2, 3, 1.0), (3, 1, 1.0), (1, 3, 2.0), (4, 3, 1.0)];
        let graph = Graph::new(5, edges.into_iter());
        assert_eq!(graph.components(), [0, 1, 1, 1, 4]);
        assert_eq!(graph.distances([1]), [1.0, 0.0, 5.0, 2.0, f64::INFINITY]);
        assert_eq!(graph.reversed().distances([1]), [f64::INFINITY, 0.0, 2.0, 1.0, 2.0]);
    }
}
