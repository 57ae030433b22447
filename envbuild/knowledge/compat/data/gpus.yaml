# From NVIDIA's "CUDA GPU Compute Capability" pages. Brands, memory sizes, boards (SXM4, PCIe),
# Ti, SUPER, Laptop and vGPU profiles need no row of their own. `arm` marks chips that come with an
# ARM processor.
format: 1
gpus:
- {sm: 35, names: [K20, K20c, K20m, K20Xm, K40, K40c, K40m, K20X, K40s, K40t, Quadro K5200,
                   Quadro K6000, GTX 780, GTX TITAN Black, GTX TITAN Z]}
- {sm: 37, names: [K80]}
- {sm: 50, names: [M10, GTX 750, GTX 950M, GTX 960M, GeForce 940MX, Quadro K620, Quadro K2200,
                   Quadro K1200, Quadro M500M, Quadro M520, Quadro M600M, Quadro M620, Quadro M1000M,
                   Quadro M1200, Quadro M2000M, GTX 745, GTX 850M, GeForce 840M, GeForce 930M,
                   GeForce 930MX, GeForce 940M, MX110, MX130]}
- {sm: 52, names: [M4, M40, M60, Quadro M4000, Quadro M5000, Quadro M6000, GTX 950, GTX 960,
                   GTX 970, GTX 980, GTX TITAN X, M6, Quadro M2000, Quadro M2200, Quadro M3000M,
                   Quadro M4000M, Quadro M5000M, Quadro M5500, GTX 965M, GTX 970M, GTX 980M]}
- {sm: 53, arm: true, names: [Jetson Nano, Jetson TX1]}
- {sm: 60, names: [P100, Quadro GP100]}
- {sm: 61, names: [P4, P40, GT 1030, GTX 1050, GTX 1060, GTX 1070, GTX 1080, TITAN Xp,
                   TITAN X (Pascal), Quadro P400, Quadro P600, Quadro P620, Quadro P1000,
                   Quadro P2000, Quadro P2200, Quadro P4000, Quadro P5000, Quadro P6000,
                   Quadro P520, MX150, MX250, MX330, MX350, MX230, P6, GT 1010, Quadro P500,
                   Quadro P3000, Quadro P3200, Quadro P4200, Quadro P5200, P102-100, P104-100,
                   P106-100]}
- {sm: 62, arm: true, names: [Jetson TX2]}
- {sm: 70, names: [V100, V100S, TITAN V, Quadro GV100]}
- {sm: 72, arm: true, names: [Jetson Xavier, Jetson Xavier NX]}
- {sm: 75, names: [T4, T400, T500, T600, T1000, T1200, Quadro T2000, GTX 1630, GTX 1650, GTX 1660,
                   RTX 2060, RTX 2070, RTX 2080, TITAN RTX, Quadro RTX 3000, Quadro RTX 4000,
                   Quadro RTX 5000, Quadro RTX 6000, Quadro RTX 8000, T4G, T550, MX450, MX550,
                   T10, CMP 30HX, CMP 40HX, CMP 50HX]}
- {sm: 80, names: [A100, A100X, A30, A30X, A800, CMP 170HX]}
- {sm: 86, names: [A2, A10, A10G, A16, A40, RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX 3090,
                   RTX A500, RTX A1000, RTX A2000, RTX A3000, RTX A4000, RTX A4500, RTX A5000,
                   RTX A5500, RTX A6000, RTX A400, RTX 2050, MX570, A10M, CMP 90HX]}
- {sm: 87, arm: true, names: [Jetson Orin, Jetson Orin NX, Jetson Orin Nano]}
- {sm: 89, names: [L4, L20, L40, L40S, RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 4090,
                   RTX 1000 Ada, RTX 2000 Ada, RTX 3000 Ada, RTX 3500 Ada, RTX 4000 Ada,
                   RTX 4500 Ada, RTX 5000 Ada, RTX 5880 Ada, RTX 6000 Ada, RTX 500 Ada,
                   RTX 2000E Ada, L2, L40G]}
- {sm: 90, names: [H100, H200, H800, H20, H20-3e]}
- {sm: 90, arm: true, names: [GH200]}
- {sm: 100, names: [B200, B100]}
- {sm: 100, arm: true, names: [GB200]}
- {sm: 103, names: [B300]}
- {sm: 103, arm: true, names: [GB300]}
- {sm: 110, arm: true, names: [Jetson Thor, Jetson T4000, Jetson T5000]}
- {sm: 120, names: [RTX 5050, RTX 5060, RTX 5070, RTX 5080, RTX 5090, RTX PRO 2000, RTX PRO 4000,
                    RTX PRO 4500, RTX PRO 5000, RTX PRO 6000, RTX PRO 500, RTX PRO 1000,
                    RTX PRO 3000, RTX 6000D]}
- {sm: 121, arm: true, names: [GB10, DGX Spark]}
