#!/bin/sh
# Draws the manual's pictures from samples/. Run it in the repository's root.
set -e
out=docs/images

vdbtool build -q samples/survey.laz -s 1 --channel color -o - |
    vdbtool render - -o $out/survey.png --size 1400x680 --view 0.5,-1,0.48 --supersample 2

vdbtool build -q samples/knot.ply -s 0.0125 --channel color -o - |
    vdbtool render - -o $out/nodes.png --size 720x480 --nodes --zoom 0.9 --supersample 2

vdbtool build -q samples/terrain.ply -s 2 --channel classification -o - |
    vdbtool render - -o $out/classes.png --size 900x480 --supersample 2

vdbtool build -q samples/room --poses samples/room/poses.txt -s 0.2 -o - |
    vdbtool render - -o $out/room.png --size 900x480 --eye 1,4,1.6 --look-at 12,4.5,1 --fov 90 --supersample 2

vdbtool make sphere -q --radius 260 --kind fog -o - |
    vdbtool slice - --color level -o $out/levels.png --size 900x640

parts=$(mktemp -d)
trap 'rm -r "$parts"' EXIT
knot=$parts/knot.nvdb
panel() { vdbtool render - -o "$parts/$1.png" --size 300x270 --style cubes --no-legend --supersample 2 --zoom 0.92 --color "$2"; }
vdbtool build -q samples/knot.ply -s 0.016 --type index -o - |
    vdbtool dilate - -n 4 | vdbtool erode -q - -n 4 -o "$knot"
panel "1 a grid" height < "$knot"
vdbtool dilate "$knot" -n 3 --neighbors 18 | panel "2 dilate" height
vdbtool erode "$knot" -n 2 | panel "3 erode" height
vdbtool coarsen "$knot" -f 4 | panel "4 coarsen" height
vdbtool coarsen "$knot" -f 4 | vdbtool refine - -f 4 | panel "5 then refine" height
vdbtool filter "$knot" --where 'j % 8 < 4' | panel "6 filter" height
vdbtool make sphere -q --radius 0.33 -s 0.016 -o - | vdbtool combine change "$knot" - | panel "7 combine change" change
vdbtool filter "$knot" --where 'i % 24 < 21' | vdbtool label - | panel "8 label" component
python $out/montage.py $out/operations.png "$parts"/*.png

rm "$parts"/*.png
look="--size 350x320 --view 0.1,0.2,1 --no-legend --supersample 2 --zoom 0.92"
view() { vdbtool render - -q -o "$parts/$1.png" $look --color "${2:-none}" --style "${3:-auto}"; }
triangles() {
    vdbtool mesh -q - -o "$parts/mesh.ply"
    python $out/draw_mesh.py "$parts/mesh.ply" "$parts/$1.png" 350x320
}
of_knot() { vdbtool build -q samples/knot.ply -o - "$@"; }
of_knot -s 0.002 --channel color | view "1 points" color cubes
of_knot -s 0.003 --type level-set --from-normals --radius 0.012 | view "2 a level set"
of_knot -s 0.024 --type level-set --from-normals | triangles "3 a coarser one, as a mesh"
of_knot -s 0.024 --channel color | triangles "4 a mesh of occupied voxels"
python $out/montage.py $out/surfaces.png "$parts"/*.png

rm "$parts"/*.png
sparse=$parts/sparse.ply
of_knot -s 0.04 --thin first | vdbtool export - -o "$sparse"
of_few() { vdbtool build -q "$sparse" -s 0.004 -o - "$@"; }
of_few --type level-set --radius 0.014 | view "1 a small radius"
of_few --type level-set --radius 0.035 | view "2 a larger one"
of_few --type level-set --radius 0.06 --from-normals | view "3 from normals"
of_few --type fog --radius 0.045 |
    vdbtool slice - -o "$parts/4 fog.png" --size 350x320 --no-legend --colormap magma --range=-0.4,1
python $out/montage.py $out/radius.png "$parts"/*.png

rm "$parts"/*.png
vdbtool build -q samples/room --poses samples/room/poses.txt -s 0.2 --free-space -o "$parts/map.nvdb"
voxels() {
    vdbtool render "$parts/map.nvdb" -q -o "$parts/$1.png" --where "$2 and z < 2.1 and y > 0.1" \
        --size 520x340 --up z --view 0.2,-1,0.9 --zoom 0.9 --color height --style cubes --no-legend --supersample 2
}
voxels "1 count > 0" 'count > 0'
voxels "2 passes <= 2 * count" 'passes <= 2 * count'
python $out/montage.py $out/moved.png "$parts"/*.png
